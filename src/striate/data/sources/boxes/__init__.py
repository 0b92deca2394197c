"""Pictures with boxes around their objects: YOLO's, VOC's, COCO's and LabelMe's layouts, and tables."""
